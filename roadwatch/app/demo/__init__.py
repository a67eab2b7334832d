"""The demo: a simulated fleet and station network behind a real `serve`."""
