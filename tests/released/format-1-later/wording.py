REPLY = "That could be a blood clot. Get seen today."
