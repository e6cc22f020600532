package config

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/lepusmq/lepus/tuning"
)

// distributionOffset is how far above its AMQP port a RabbitMQ node listens for the others.
const distributionOffset = 20000

// containerID matches the host name of a container that has been given none.
var containerID = regexp.MustCompile(`^[0-9a-f]{12}$`)

// readCookie lets a node that has an Erlang cookie be in a cluster, as it could under
// RabbitMQ: the cookie is the secret, and the port is that of Erlang's distribution.
func (s *sources) readCookie() error {
	secret := tuning.Assignment{Key: "cluster.secret", Value: s.variables["ERLANG_COOKIE"], Origin: "the Erlang cookie"}
	if s.value("cluster.secret") != "" || s.value("cluster.secret_file") != "" {
		if secret.Value != "" {
			s.warn("environment", secret.Origin, "the cluster's secret is configured, and wins over it")
		}
		return nil
	}
	listens, hasPeers, hasPort := s.value("cluster.listen") != "", s.mentions("cluster_formation."), s.variables["DIST_PORT"] != ""
	// Whoever has once run Erlang has such a file, so by itself it opens no port.
	if file := filepath.Join(os.Getenv("HOME"), ".erlang.cookie"); secret.Value == "" && (listens || hasPeers || hasPort) && exists(file) {
		secret.Key, secret.Value = "cluster.secret_file", file
	}
	host, err := hostname()
	named := strings.Contains(s.value("node_name")+s.value("node.name"), "@")
	switch {
	case secret.Value == "" && hasPort:
		s.note(variablePrefix+"DIST_PORT", "without an Erlang cookie, the node is in no cluster")
	case secret.Value == "":
	case listens:
		s.defaults = append(s.defaults, secret)
	case containerID.MatchString(host) && !named && !hasPeers:
		// A member cannot be renamed, so the next container could not open its data.
		s.note(secret.Origin, "the node is in no cluster, because its name would change with its container; give that a host name")
	default:
		address, err := s.takeDistributionAddress()
		s.defaults = append(s.defaults, secret, tuning.Assignment{Key: "cluster.listen", Value: address, Origin: "the port for Erlang's distribution"})
		return err
	}
	return err
}

// takeDistributionAddress uses up the keys that say where Erlang would listen for other nodes.
func (s *sources) takeDistributionAddress() (string, error) {
	const ipKey, portKey = "distribution.listener.interface", "distribution.listener.port_range.min"
	ip, port := s.value(ipKey), cmp.Or(s.value(portKey), s.variables["DIST_PORT"])
	s.files = slices.DeleteFunc(s.files, func(a tuning.Assignment) bool {
		return strings.EqualFold(a.Key, ipKey) || strings.EqualFold(a.Key, portKey)
	})
	if port == "" {
		amqp, err := strconv.Atoi(cmp.Or(s.variables["NODE_PORT"], "5672"))
		if err != nil {
			return "", errors.New("RABBITMQ_NODE_PORT: expected a port")
		}
		port = strconv.Itoa(amqp + distributionOffset)
	}
	return listenAddress(ip, port), nil
}
