"""A page over the Chrome DevTools Protocol, for the drivers that speak it."""
