"""From a noisy array to a clean one."""
