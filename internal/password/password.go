// Package password hashes and checks passwords. No password is ever stored.
package password

import (
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"errors"
	"fmt"
	"hash"
	"slices"
)

// The algorithms, by the names that the management API uses.
const (
	// SCRAM is Ferry's own: PBKDF2 verifiers as in RFC 5802, which serve both a
	// plain login and a challenge-response one.
	SCRAM = "scram"
	// The others are a single salted digest, taken over from RabbitMQ.
	RabbitSHA256 = "rabbit_password_hashing_sha256"
	RabbitSHA512 = "rabbit_password_hashing_sha512"
)

const (
	iterations     = 4096
	rabbitSaltSize = 4
)

var rabbitDigests = map[string]func() hash.Hash{RabbitSHA256: sha256.New, RabbitSHA512: sha512.New}

// Hash is what is kept of a password. No password matches the zero Hash.
type Hash struct {
	Algorithm      string   `cbor:",omitempty"`
	Salt           []byte   `cbor:",omitempty"`
	Iterations     int      `cbor:",omitempty"`
	SHA256, SHA512 Verifier `cbor:",omitempty"`
	Digest         []byte   `cbor:",omitempty"`
}

// Verifier is the server's half of a SCRAM credential.
type Verifier struct {
	StoredKey, ServerKey []byte `cbor:",omitempty"`
}

// New hashes a password with a fresh salt.
func New(password string) (h Hash, err error) {
	h = Hash{Algorithm: SCRAM, Salt: []byte(rand.Text()), Iterations: iterations}
	if h.SHA256, err = h.derive(sha256.New, password); err == nil {
		h.SHA512, err = h.derive(sha512.New, password)
	}
	return h, err
}

// Import takes over a hash that RabbitMQ made: a salt followed by a digest.
func Import(algorithm string, salted []byte) (Hash, error) {
	digest := rabbitDigests[algorithm]
	if digest == nil {
		return Hash{}, fmt.Errorf("hashing algorithm %q is not supported; use %s or %s", algorithm, RabbitSHA256, RabbitSHA512)
	} else if len(salted) != rabbitSaltSize+digest().Size() {
		return Hash{}, errors.New("the password hash has the wrong length for " + algorithm)
	}
	return Hash{Algorithm: algorithm, Salt: salted[:rabbitSaltSize], Digest: salted[rabbitSaltSize:]}, nil
}

// Matches checks a password, in time that does not depend on how close it is.
func (h *Hash) Matches(password string) bool {
	if digest := rabbitDigests[h.Algorithm]; digest != nil {
		return hmac.Equal(h.Digest, sum(digest(), slices.Concat(h.Salt, []byte(password))))
	}
	if h.Algorithm != SCRAM {
		return false
	}
	v, err := h.derive(sha256.New, password)
	return err == nil && hmac.Equal(v.StoredKey, h.SHA256.StoredKey)
}

func (h *Hash) derive(digest func() hash.Hash, password string) (Verifier, error) {
	salted, err := pbkdf2.Key(digest, password, h.Salt, h.Iterations, digest().Size())
	clientKey := sum(hmac.New(digest, salted), []byte("Client Key"))
	return Verifier{sum(digest(), clientKey), sum(hmac.New(digest, salted), []byte("Server Key"))}, err
}

func sum(h hash.Hash, data []byte) []byte {
	h.Write(data)
	return h.Sum(nil)
}
