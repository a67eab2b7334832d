// Buttons that change something. Each names an API route and a body, and one dialog asks for the rest.
// A button's `data-ask` has the fields to show, with their first values.

const dialog = document.querySelector("dialog");
const part = (selector) => dialog.querySelector(selector);
let request;

function post(url, body) {
  const headers = { "content-type": "application/json", "x-csrf-token": document.body.dataset.csrf };
  return fetch(url, { method: "POST", headers, body: JSON.stringify(body), signal: AbortSignal.timeout(15000) });
}

// A hidden field is disabled too, so that it is neither required nor sent.
function showFields() {
  const spreadsNothing = "action" in request.asked && part("[name=action]").value !== "treat";
  for (const field of dialog.querySelectorAll("[data-field]")) {
    field.disabled = !(field.name in request.asked) || (spreadsNothing && field.name !== "action");
    field.closest("label").hidden = field.disabled;
  }
}

function ask(button) {
  const { post: url, body, ask: asked = "{}" } = button.dataset;
  request = { url, body: JSON.parse(body), asked: JSON.parse(asked) };
  // The dialog is not refreshed with the page, so its lists of times come from there.
  const times = JSON.parse(document.querySelector("[data-times]")?.dataset.times ?? "{}");
  for (const [name, options] of Object.entries(times)) {
    part(`[name=${name}]`).replaceChildren(...options.map(([value, label]) => new Option(label, value)));
  }
  part("form").reset();
  for (const [name, value] of Object.entries(request.asked)) {
    const field = part(`[name=${name}]`);
    if (value !== null) field.value = value;
    if (field.selectedIndex < 0) field.selectedIndex = 0;
  }
  showFields();
  part("h2").textContent = button.textContent;
  part("[data-about]").textContent = button.dataset.about;
  part("[data-problem]").hidden = true;
  dialog.showModal();
}

async function confirm(event) {
  event.preventDefault();
  const body = { ...structuredClone(request.body), note: part("[name=note]").value };
  for (const field of dialog.querySelectorAll("[data-field]:enabled")) {
    // A decision lists its routes, and the fields are those of the only one.
    if (field.value) (body.routes?.[0] ?? body)[field.name] = field.type === "number" ? field.valueAsNumber : field.value;
  }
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
  if (!problem) dialog.close();
  document.dispatchEvent(new Event("changed"));
}

dialog?.addEventListener("submit", confirm);
dialog?.addEventListener("change", showFields);
document.addEventListener("click", async ({ target }) => {
  if (target.matches("[data-post]")) ask(target);
  if (target.matches("[data-cancel]")) dialog.close();
  if (target.matches("[data-print]")) print();
  if (target.matches("[data-sign-out]") && (await post("/logout")).ok) location.assign("/login");
});
