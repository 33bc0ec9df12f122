import django.db.models.deletion
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.migrations.state import StateApps


def fill_effects(apps: StateApps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    parts = apps.get_model("sessions_app", "Part").objects.using(schema_editor.connection.alias)
    effect = models.Case(
        # "list" is a tool of opencode's, which mirrors have stored.
        models.When(name__in=["read", "glob", "grep", "list"], then=models.Value("reads")),
        models.When(name="task", then=models.Value("delegates")),
        default=models.Value("changes"),
    )
    parts.filter(type="tool").update(effect=effect)


class Migration(migrations.Migration):

    dependencies = [
        ('sessions_app', '0003_unfinished_and_suspected'),
    ]

    operations = [
        migrations.CreateModel(
            name='OutputPiece',
            fields=[
                ('id', models.BigAutoField(primary_key=True, serialize=False)),
                ('offset', models.PositiveBigIntegerField(help_text='In bytes.')),
                ('data', models.BinaryField()),
            ],
        ),
        migrations.RemoveIndex(
            model_name='part',
            name='part_open',
        ),
        migrations.AddField(
            model_name='part',
            name='digest',
            field=models.CharField(blank=True, help_text='Of that file, as the model then knew it.', max_length=64),
        ),
        migrations.AddField(
            model_name='part',
            name='effect',
            field=models.CharField(blank=True, choices=[('reads', 'reads'), ('changes', 'changes'), ('delegates', 'delegates')], max_length=20),
        ),
        migrations.AddField(
            model_name='part',
            name='output_bytes',
            field=models.PositiveBigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name='part',
            name='output_lines',
            field=models.PositiveBigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name='part',
            name='path',
            field=models.CharField(blank=True, help_text='The file that it read or changed, or the name of its kept output.', max_length=500),
        ),
        migrations.AddIndex(
            model_name='part',
            index=models.Index(condition=models.Q(('ended_at', None)), fields=['session', 'index'], name='part_open'),
        ),
        migrations.AddIndex(
            model_name='part',
            index=models.Index(fields=['session', 'path', 'ended_at'], name='part_by_path'),
        ),
        migrations.AddField(
            model_name='outputpiece',
            name='part',
            field=models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='pieces', to='sessions_app.part'),
        ),
        migrations.AddConstraint(
            model_name='outputpiece',
            constraint=models.UniqueConstraint(fields=('part', 'offset'), name='piece_stored_once'),
        ),
        migrations.RunPython(fill_effects, migrations.RunPython.noop),
    ]
