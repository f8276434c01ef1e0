"""A study is a YAML file that says what to train and evaluate. A module may add its own runs, tables and figures."""
