"""Small tools that know nothing of workflows: exact JSON, the value codec, threads, loops."""
