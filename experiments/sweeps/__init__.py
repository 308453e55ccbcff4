"""The sweeps behind the main tables of docs/results.md. Each YAML file here is an ordinary sweep file."""
