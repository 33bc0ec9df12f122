from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("sessions_app", "0010_own_steps_and_questions")]

    operations = [
        migrations.AddField(
            model_name="attempt",
            name="retry_at",
            field=models.DateTimeField(
                blank=True,
                help_text="With fallbacks: when its model may be asked again.",
                null=True,
            ),
        ),
    ]
