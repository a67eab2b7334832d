// Buttons that change something. Each names an API route and a body, and one dialog asks for the rest.

const dialog = document.querySelector("dialog");
const part = (selector) => dialog.querySelector(selector);
let request;

function post(url, body) {
  const headers = { "content-type": "application/json", "x-csrf-token": document.body.dataset.csrf };
  return fetch(url, { method: "POST", headers, body: JSON.stringify(body), signal: AbortSignal.timeout(15000) });
}

function ask(button) {
  const asksHours = "askHours" in button.dataset;
  request = { url: button.dataset.post, body: JSON.parse(button.dataset.body), asksHours };
  part("form").reset();
  part("h2").textContent = button.textContent;
  part("[data-about]").textContent = button.dataset.about;
  part("[data-hours]").hidden = !asksHours;
  part("[data-problem]").hidden = true;
  dialog.showModal();
}

async function confirm(event) {
  event.preventDefault();
  const { note, hours } = event.target.elements;
  const body = { ...request.body, note: note.value, ...(request.asksHours && { hours: hours.valueAsNumber }) };
  let problem = "The server did not answer, so this may not be saved. Try again.";
  part(".primary").disabled = true;
  try {
    const response = await post(request.url, body);
    problem = response.ok ? "" : (await response.json()).detail;
  } catch {
    // The dialog stays open, with the note.
  }
  part(".primary").disabled = false;
  part("[data-problem]").textContent = problem;
  part("[data-problem]").hidden = !problem;
  if (problem) return;
  dialog.close();
  document.dispatchEvent(new Event("changed"));
}

dialog?.addEventListener("submit", confirm);
document.addEventListener("click", async ({ target }) => {
  if (target.matches("[data-post]")) ask(target);
  if (target.matches("[data-cancel]")) dialog.close();
  if (target.matches("[data-sign-out]") && (await post("/logout")).ok) location.assign("/login");
});
