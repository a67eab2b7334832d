"""Studies of what makes crashes severe, on any table of crash records."""
