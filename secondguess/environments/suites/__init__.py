"""BackroomBench: suites of tasks, each with a skill of its own."""
