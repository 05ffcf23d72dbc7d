"""As much of Flux's bindings as the launcher uses."""
