"""The frontmatter parser: valid YAML first, then repairs for what people really type."""
