"""Importing it makes the tables and fills them."""

from datetime import date

from django.contrib.auth.models import User
from django.core.management import call_command

from .models import Author, Book, Tag

call_command("migrate", run_syncdb=True, verbosity=0)
for user in ("ada", "bob"):
    User.objects.create_superuser(user, password=f"{user}-opens-sesame")
for tag in ("Classic", "Gothic", "Satire", "Sea"):
    Tag.objects.create(name=tag)
SHELVES = {
    "Jane Austen": ["Emma", "Persuasion", "Mansfield Park"],
    "Herman Melville": ["Moby-Dick", "Typee"],
    "Mary Shelley": ["Frankenstein", "The Last Man"],
    "Joseph Conrad": ["Lord Jim", "Nostromo", "Typhoon"],
}
for name, titles in SHELVES.items():
    author = Author.objects.create(name=name)
    for title in titles:
        binding = "paper" if len(title) % 2 else "hard"
        Book.objects.create(title=title, author=author, binding=binding, published=date(2001, 3, 9))
