from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('sessions_app', '0007_model_choices_and_holding'),
    ]

    operations = [
        migrations.AddIndex(
            model_name='part',
            index=models.Index(condition=models.Q(('state', 'failed')), fields=['session'], name='part_failed'),
        ),
    ]
