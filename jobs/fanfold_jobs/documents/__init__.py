"""PDFs, made from HTML and CSS in processes of their own."""
