"""These modules prepare what the templates of the page's sections show."""
