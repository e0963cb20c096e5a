"""The reports' figures. A `plot_*` function returns a new figure, and a `draw_*` function draws on existing axes."""
