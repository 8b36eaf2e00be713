from django.contrib import admin
from django.urls import path

from .models import Author, Book, Chapter, Tag


class Chapters(admin.TabularInline):
    model = Chapter
    extra = 0


@admin.register(Book)
class Books(admin.ModelAdmin):
    list_display = ["title", "author", "binding", "in_print"]
    list_editable = ["in_print"]
    list_filter = ["binding", "in_print"]
    search_fields = ["title"]
    autocomplete_fields = ["author"]
    filter_horizontal = ["tags"]
    inlines = [Chapters]


admin.site.register([Author, Tag], search_fields=["name"])
urlpatterns = [path("admin/", admin.site.urls)]
