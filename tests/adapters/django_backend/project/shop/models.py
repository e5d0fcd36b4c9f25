from django.db import models


class Note(models.Model):
    text = models.TextField()


def notes():
    return list(Note.objects.order_by("id").values_list("text", flat=True))
