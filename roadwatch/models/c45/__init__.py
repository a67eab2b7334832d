"""C4.5 decision trees. `tree`, `rules` and `drawing` apply and show a saved tree with numpy alone."""
