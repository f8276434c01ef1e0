max_steps: null        # training ends at whichever limit comes first ...
max_minutes: null
default_steps: 2000    # ... or here, if neither is set
clock: wall            # or cpu: minutes of processor time, which other jobs on the machine do not use up
draws: 1               # batches from the prior in each step, each with its own sizes
validation_batches: 16
validations: 10        # times in a run
checkpoint_seconds: 60
accelerator: null      # cuda where there is one, else cpu
devices: 1             # more than one runs DDP
nodes: 1
threads: null          # torch's default
workers: 0             # processes that sample the prior
