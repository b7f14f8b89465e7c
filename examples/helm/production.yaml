greeting: Welcome to production
