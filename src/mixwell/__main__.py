from mixwell.cli import app

app(prog_name="mixwell")
