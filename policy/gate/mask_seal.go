package gate

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/json"

	"xops/policy/mask"
)

// sealPurpose keeps the key that seals apart from the one that makes masks.
const sealPurpose = "xops: what a job's output is masked by"

// A maskState is what masks one command's output beyond the built-in rules. It
// holds secrets, and so is in a job's record only sealed, and only while that runs.
type maskState struct {
	Patterns []string
	Secrets  []mask.Secret
}

// sealedState is a maskState as it is encoded. A value need not be UTF-8.
type sealedState struct {
	Patterns []string          `json:"patterns,omitempty"`
	Secrets  map[string][]byte `json:"secrets,omitempty"` // by their masks
}

// seal returns nil for an empty state.
func (m *Masks) seal(state maskState) ([]byte, error) {
	if len(state.Patterns)+len(state.Secrets) == 0 {
		return nil, nil
	}
	encoded := sealedState{Patterns: state.Patterns, Secrets: map[string][]byte{}}
	for _, secret := range state.Secrets {
		encoded.Secrets[secret.Mask] = []byte(secret.Value)
	}
	plain, err := json.Marshal(encoded)
	if err != nil {
		return nil, err
	}
	sealer, err := m.sealer()
	if err != nil {
		return nil, err
	}
	return sealer.Seal(nil, nil, plain, nil), nil
}

func (m *Masks) unseal(sealed []byte) (maskState, error) {
	if sealed == nil {
		return maskState{}, nil
	}
	sealer, err := m.sealer()
	if err != nil {
		return maskState{}, err
	}
	plain, err := sealer.Open(nil, nil, sealed, nil)
	if err != nil {
		return maskState{}, err
	}
	var encoded sealedState
	if err := json.Unmarshal(plain, &encoded); err != nil {
		return maskState{}, err
	}
	state := maskState{Patterns: encoded.Patterns}
	for masked, value := range encoded.Secrets {
		state.Secrets = append(state.Secrets, mask.Secret{Mask: masked, Value: string(value)})
	}
	return state, nil
}

func (m *Masks) sealer() (cipher.AEAD, error) {
	maskKey, err := m.loadedKey()
	if err != nil {
		return nil, err
	}
	key, err := hkdf.Key(sha256.New, maskKey, nil, sealPurpose, sha256.Size)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}
