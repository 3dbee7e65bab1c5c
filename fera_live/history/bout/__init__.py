"""Event-sourced score, cards and clock. Only referee and scoring-box events change them; a suggestion never does."""
