package route

import "github.com/dlc-iceberg/dlc-connect/internal/lake"

// Reach returns the tables that the configuration names outright, and the namespaces in which rows may name
// others. An empty namespace stands for all.
func (r *Router) Reach() (tables []lake.Name, namespaces []string, err error) {
	fixed, err := r.Fixed()
	for _, target := range fixed {
		tables = append(tables, target.Name)
	}
	for _, rule := range r.rules {
		switch {
		case rule.Skip, rule.literal(rule.Namespace) && rule.literal(rule.Table):
		case !rule.literal(rule.Namespace):
			namespaces = append(namespaces, "")
		case r.strict:
			namespaces = append(namespaces, legal(rule.Namespace.Text))
		default:
			namespaces = append(namespaces, rule.Namespace.Text)
		}
	}
	return tables, namespaces, err
}
