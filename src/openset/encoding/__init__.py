"""From images to features: networks, their two runners, and the caches."""
