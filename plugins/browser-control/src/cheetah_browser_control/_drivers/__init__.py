"""The ways to a browser. Each hands its pages to the tabs, and knows neither the actions nor the others."""
