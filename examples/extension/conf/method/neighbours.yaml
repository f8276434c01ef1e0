_target_: my_parts.Neighbours
