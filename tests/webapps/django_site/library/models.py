from django.db import models


class Named(models.Model):
    name = models.CharField(max_length=80)

    class Meta:
        abstract = True
        ordering = ["name"]

    def __str__(self):
        return self.name


class Author(Named):
    pass


class Tag(Named):
    pass


class Book(models.Model):
    title = models.CharField(max_length=80)
    author = models.ForeignKey(Author, models.CASCADE)
    binding = models.CharField(
        max_length=9, choices={"paper": "Paperback", "hard": "Hardback"}, default="paper"
    )
    published = models.DateField(null=True, blank=True)
    in_print = models.BooleanField(default=True)
    tags = models.ManyToManyField(Tag, blank=True)
    cover = models.FileField(blank=True)

    def __str__(self):
        return self.title


class Chapter(Named):
    book = models.ForeignKey(Book, models.CASCADE)
