package rest

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

type identifier struct {
	Namespace []string `json:"namespace"`
	Name      string   `json:"name"`
}

// levels splits a nested namespace at its dots, as SQL engines spell it.
func levels(namespace string) []string { return strings.Split(namespace, ".") }

// escape also encodes "+", which Iceberg's Java servers would read as a space.
func escape(segment string) string { return strings.ReplaceAll(url.QueryEscape(segment), "+", "%20") }

// ensureNamespace looks first, since a client may create tables where it may not create namespaces.
func (s *server) ensureNamespace(ctx context.Context, namespace string) error {
	err := s.client.get(ctx, s.namespaceURL(namespace), nil)
	if statusOf(err) == http.StatusForbidden {
		return nil // Creating the table says whether that matters.
	}
	if statusOf(err) != http.StatusNotFound {
		return err
	}
	if dot := strings.LastIndexByte(namespace, '.'); dot > 0 {
		if err := s.ensureNamespace(ctx, namespace[:dot]); err != nil {
			return err
		}
	}
	request := map[string]any{"namespace": levels(namespace), "properties": map[string]string{}}
	err = s.client.post(ctx, lake.Join(s.root, "namespaces"), request, nil)
	if statusOf(err) == http.StatusConflict {
		return nil
	}
	// Iceberg's reference server answers 500 to the loser of a race to create it.
	if statusOf(err) == http.StatusInternalServerError && s.client.get(ctx, s.namespaceURL(namespace), nil) == nil {
		return nil
	}
	return err
}

// List implements lake.Catalog.
func (s *server) List(ctx context.Context, namespace string) ([]lake.Name, error) {
	namespaces := []string{namespace}
	if namespace == "" {
		var err error
		namespaces, err = s.descendants(ctx, "")
		if err != nil {
			return nil, fmt.Errorf("list namespaces: %w", err)
		}
	}
	var names []lake.Name
	for _, namespace := range namespaces {
		all, err := s.list(ctx, s.namespaceURL(namespace, "tables"), url.Values{})
		if err != nil {
			return nil, fmt.Errorf("list the tables of %s: %w", namespace, err)
		}
		for _, id := range all.Identifiers {
			names = append(names, lake.Name{Namespace: namespace, Table: id.Name})
		}
	}
	lake.SortNames(names)
	return names, nil
}

func (s *server) descendants(ctx context.Context, parent string) ([]string, error) {
	query := url.Values{}
	if parent != "" {
		query.Set("parent", s.joinLevels(parent))
	}
	all, err := s.list(ctx, lake.Join(s.root, "namespaces"), query)
	if err != nil && (parent == "" || statusOf(err) != http.StatusBadRequest) { // 400: namespaces do not nest.
		return nil, err
	}
	var found []string
	for _, child := range all.Namespaces {
		// Some servers ignore the parent and give every namespace.
		if len(child) == 0 || strings.Join(child[:len(child)-1], ".") != parent {
			continue
		}
		name := strings.Join(child, ".")
		below, err := s.descendants(ctx, name)
		if err != nil {
			return nil, err
		}
		found = append(append(found, name), below...)
	}
	return found, nil
}

type listing struct {
	Namespaces  [][]string   `json:"namespaces"`
	Identifiers []identifier `json:"identifiers"`
	Next        string       `json:"next-page-token"`
}

// list joins the pages of a listing. That of a missing namespace is empty.
func (s *server) list(ctx context.Context, address string, query url.Values) (all listing, err error) {
	for {
		var page listing
		err := s.client.get(ctx, strings.TrimSuffix(address+"?"+query.Encode(), "?"), &page)
		if statusOf(err) == http.StatusNotFound && (len(query) > 0 || strings.HasSuffix(address, "/tables")) {
			return all, nil
		}
		all.Namespaces = append(all.Namespaces, page.Namespaces...)
		all.Identifiers = append(all.Identifiers, page.Identifiers...)
		if err != nil || page.Next == "" {
			return all, err
		}
		query.Set("pageToken", page.Next)
	}
}
