"""From history to selected features, a model bundle and its report; crash studies."""
