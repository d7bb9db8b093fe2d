# The sentences of the report that speak of this task.
{}
