package admin

import (
	"cmp"

	"github.com/ferrymq/ferry/internal/broker"
)

type namespaceMetadata struct {
	Description      string `json:"description"`
	Tags             tags   `json:"tags"`
	DefaultQueueType string `json:"default_queue_type"`
}

type namespaceView struct {
	Name string `json:"name"`
	namespaceMetadata
	Metadata  namespaceMetadata `json:"metadata"`
	Tracing   bool              `json:"tracing"`
	Protected bool              `json:"protected_from_deletion"`
	Nodes     map[string]string `json:"cluster_state"`
}

func viewNamespace(ns *broker.Namespace) namespaceView {
	metadata := namespaceMetadata{ns.Description, ns.Tags, cmp.Or(ns.DefaultQueueType, "classic")}
	return namespaceView{Name: ns.Name, namespaceMetadata: metadata, Metadata: metadata, Nodes: map[string]string{broker.NodeName(): "running"}}
}

func listNamespaces(r *request) (any, error) {
	views := []namespaceView{}
	for _, ns := range r.broker.VisibleNamespaces(r.user) {
		views = append(views, viewNamespace(ns))
	}
	return views, nil
}

func getNamespace(r *request) (any, error) {
	ns, err := r.admin.Namespace(r.name("vhost"))
	if err != nil {
		return nil, err
	}
	return viewNamespace(ns), nil
}

func putNamespace(r *request) (any, error) {
	var body struct {
		Description  string `json:"description"`
		Tags         tags   `json:"tags"`
		QueueType    string `json:"default_queue_type"`
		OldQueueType string `json:"defaultqueuetype"`
		Tracing      bool   `json:"tracing"`
		Protected    bool   `json:"protected_from_deletion"`
	}
	if err := r.decode(&body); err != nil {
		return nil, err
	} else if body.Tracing {
		return nil, badRequest("tracing is not supported")
	} else if body.Protected {
		return nil, badRequest("protected_from_deletion is not supported")
	}
	ns := broker.Namespace{Name: r.name("vhost"), Description: body.Description, Tags: body.Tags}
	// RabbitMQ has exported a type that was never set as "undefined".
	if queueType := cmp.Or(body.QueueType, body.OldQueueType); queueType != "undefined" {
		ns.DefaultQueueType = queueType
	}
	if _, err := r.admin.Namespace(ns.Name); err == nil && r.onlyIfNew() {
		return nil, errExists
	}
	created, err := r.admin.PutNamespace(ns)
	if err == nil {
		r.log.Info("vhost set", "vhost", ns.Name, "created", created)
	}
	return stored(created), err
}

func deleteNamespace(r *request) (any, error) {
	err := r.admin.DeleteNamespace(r.name("vhost"))
	if err == nil {
		r.log.Info("vhost deleted", "vhost", r.name("vhost"))
	}
	return noContent, err
}
