"""Every stage as a plain function with a typed result, and the policy that joins the stages.

A stage's result follows from its arguments alone. A `Job` calls the stages: as they are for the
library and the quick commands, and as cached tasks in a flow.
"""
