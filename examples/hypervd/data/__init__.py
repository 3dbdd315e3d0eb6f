"""Collections of videos: finding them, checking them and loading their features."""
