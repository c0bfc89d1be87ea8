"""What people read: tables for the terminal, the HTML and Markdown report, plots and exports."""
