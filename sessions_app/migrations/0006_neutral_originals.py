from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('sessions_app', '0005_search_words'),
    ]

    operations = [
        migrations.AlterField(
            model_name='original',
            name='generation',
            field=models.PositiveSmallIntegerField(help_text='The major version of its format.'),
        ),
        migrations.AlterField(
            model_name='original',
            name='witnessed',
            field=models.JSONField(blank=True, default=dict, help_text='What the watcher saw and the source does not store.'),
        ),
    ]
