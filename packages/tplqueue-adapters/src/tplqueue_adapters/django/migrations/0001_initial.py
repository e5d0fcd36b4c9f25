from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    operations = (
        migrations.CreateModel(
            name="OutboxRun",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("backend", models.CharField(max_length=100)),
                ("run_id", models.CharField(db_index=True, max_length=64)),
                ("key", models.CharField(db_index=True, max_length=64)),
                ("run", models.TextField()),
                ("created_at", models.DateTimeField(auto_now_add=True)),
            ],
            options={"db_table": "tplqueue_outbox", "default_permissions": ()},
        ),
    )
