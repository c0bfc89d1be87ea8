"""Tables and pages. They compute no figure."""
