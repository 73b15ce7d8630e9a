"""One session for each tab. It owns what a visitor has chosen and run; a tab only draws it."""
