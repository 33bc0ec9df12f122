from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("sessions_app", "0013_snapshots")]

    operations = [
        migrations.AddField(
            model_name="worker",
            name="mcp_servers",
            field=models.JSONField(blank=True, help_text="How it finds each one.", null=True),
        ),
    ]
