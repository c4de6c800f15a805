"""The templates of our pages. In each, users' text is escaped."""

import jinja2

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("adacbm.reporting"), autoescape=True, undefined=jinja2.StrictUndefined
)
