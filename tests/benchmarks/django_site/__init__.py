"""The Django project of the `django` benchmark. Its environment names the database and the task backend."""
