module github.com/purecuda/purecuda/scripts/typecheck

go 1.25.0
