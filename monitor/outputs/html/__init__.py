"""What the weekly report and the live pages share: templates, charts and numbers."""
