"""The forms in which results leave Afterscore. These modules format, and work nothing out."""
