"""One module for each family of commands; `main` adds the `app` of every module here.

A command imports what it runs inside its function, so that `--help` and the agent load no more than they need.
"""
