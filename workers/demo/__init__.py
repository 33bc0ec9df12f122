"""A simulated coding fleet, played through the real worker, tools and transports."""
