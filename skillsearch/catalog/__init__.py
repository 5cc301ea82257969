"""Everything that changes a project's skills: git sources, installing, authoring, exporting and learning."""
